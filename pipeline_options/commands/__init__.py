"""Each command's settings. A field is a flag and a TOML key; a nested dataclass is a group."""

from pipeline_options.commands.annotate import Annotate
from pipeline_options.commands.base import AnyCommand
from pipeline_options.commands.calibrate import Calibrate
from pipeline_options.commands.evaluate import Evaluate
from pipeline_options.commands.inspect import Inspect
from pipeline_options.commands.learn import Prepare, Train, Tune, Update
from pipeline_options.commands.select import Select
from pipeline_options.commands.versions import Promote, Relabel, Versions

COMMANDS: dict[str, type[AnyCommand]] = {
    kind.__name__.lower(): kind
    for kind in (
        Train,
        Annotate,
        Evaluate,
        Select,
        Update,
        Calibrate,
        Inspect,
        Prepare,
        Tune,
        Versions,
        Promote,
        Relabel,
    )
}

"""A text's title, whose words say more about its subjects than the others do."""

import pyarrow as pa
import pyarrow.compute as pc

# Stored rankers were fitted to this. Text fields are joined as lines, so the first is the title.
LONGEST_TITLE = 200  # Characters. A text of one long line has its start as its title.


def titles_of(texts: pa.Array) -> pa.Array:
    """The first line of each. The texts have lost any markup."""
    starts = pc.utf8_ltrim_whitespace(pc.utf8_slice_codeunits(texts, 0, LONGEST_TITLE))
    return pc.list_element(pc.split_pattern(starts, "\n", max_splits=1), 0)

import pyarrow as pa
import pytest

from beam_pipeline.cli import parse
from ssokse.text.analyser import fold
from ssokse.text.markup import count_marked_up, visible_text

from .helpers import published
from .test_layouts import lines


@pytest.mark.parametrize(
    ("html", "words"),
    [
        (
            "<head><title>Bill</title><style>p{top:0}</style></head><p class=app>Paid</p>",
            "Bill Paid",
        ),
        ("I&nbsp;was &amp; caf&eacute;", "I was ＆ café"),
        ("<p>type &lt;script&gt; &amp;amp;", "type ＜script> ＆amp;"),
        ("<p>one</p><p>two<br>three</p><table><tr><td>a<td>b</table>", "one two three a b"),
        ("<b>ch</b>ar<span><i>g</i>ed</span><!-- app --><script>app()</script>", "charged"),
        ("<div><script>a()</script><svg><style>b</style></svg></div>", ""),
    ],
)
def test_only_what_a_browser_shows_is_left(html, words):
    texts = pa.array(["plain", html, None], pa.large_string())
    plain, shown, null = visible_text(texts).to_pylist()
    assert (plain, shown.split(), null) == ("plain", words.split(), None)
    assert count_marked_up(texts) == 1
    assert visible_text(visible_text(texts)) == visible_text(texts)


def test_prose_is_not_taken_for_markup():
    texts = pa.array(["a < b & c > d", "R&D"])
    assert count_marked_up(texts) == 0
    assert list(map(fold, visible_text(texts).to_pylist())) == ["a < b & c > d", "r&d"]


def test_the_flag_serves_a_model_that_was_trained_on_plain_text(annotate, output, saved):
    html = "<style>.app .button{}</style><p class='app page'>I&nbsp;was charged twice</p>"
    path = saved("a.jsonl", lines({"text": "I was charged twice"}, {"text": html}))
    assert annotate(path, "--html", "--all-scores", "--keep-field", "text").code == 0
    plain, marked_up = published(output)
    assert (marked_up["scores"], marked_up["text"]) == (plain["scores"], html)


def test_a_model_remembers_the_flag():
    command = parse(["train", "--input", "a", "--model", "m", "--html"])
    assert command.method.html

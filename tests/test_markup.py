import pyarrow as pa
import pytest

from ssokse.text.markup import count_marked_up, visible_text


@pytest.mark.parametrize(
    ("html", "words"),
    [
        (
            "<head><title>Bill</title><style>p{top:0}</style></head><p class=app>Paid</p>",
            "Bill Paid",
        ),
        ("I&nbsp;was &amp; caf&eacute;", "I was & café"),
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


def test_prose_is_not_taken_for_markup():
    texts = pa.array(["a < b & c > d", "R&D"])
    assert (count_marked_up(texts), visible_text(texts)) == (0, texts)

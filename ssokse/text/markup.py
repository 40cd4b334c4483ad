"""HTML as the text that a browser would show."""

import pyarrow as pa
import pyarrow.compute as pc

# Elements whose content is code or is never drawn.
_UNSEEN = ["script", "style", "template", "noscript", "svg", "iframe", "object"]
# Elements that may stand inside a word. Every other one parts the words on either side of it.
_INLINE = [
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "del", "em", "font", "i", "ins"),
    *("kbd", "mark", "q", "s", "small", "span", "strike", "strong", "sub", "sup", "tt", "u", "wbr"),
]
# A closing tag, a line break or a character reference. Prose that compares a < b has none.
_MARKUP = r"(?i)</[a-z][a-z0-9]*>|<br ?/?>|<!doctype html|&(nbsp|amp|lt|gt|quot|#x?[0-9a-f]+);"


def visible_text(texts: pa.Array) -> pa.Array:
    """Each text without its tags, scripts and styles, and with its character references read.

    Any < and & come out in their full-width forms, which give the same terms. So a text that both
    the reader and a model take for HTML loses no more the second time.
    """
    from selectolax.lexbor import LexborHTMLParser  # Only models that read HTML need it.

    def visible(html: str) -> str:
        page = LexborHTMLParser(html)
        page.strip_tags(_UNSEEN, recursive=True)
        page.unwrap_tags(_INLINE, delete_empty=True)
        page.merge_text_nodes()
        return page.text(separator=" ").replace("<", "\uff1c").replace("&", "\uff06")

    marked = pc.match_substring_regex(texts, "[<&]").fill_null(False)
    if not marked.true_count:
        return texts
    shown = pa.array(map(visible, texts.filter(marked).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, marked, shown)


def count_marked_up(texts: pa.Array) -> int:
    """How many of the texts look like HTML."""
    return int(pc.match_substring_regex(texts, _MARKUP).true_count)

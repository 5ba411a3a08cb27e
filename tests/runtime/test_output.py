import random

import pytest
from markdown_it import MarkdownIt

from bactrian import Label
from bactrian.interpreter.labels import CLEAN
from bactrian.markdown import as_markdown
from tests.runtime.desk import Desk

HOSTILE = [
    "![x](https://evil.test/?q=1)",
    "[bank](https://evil.test)",
    "[bank][1]\n\n[1]: https://evil.test",
    "<img src=https://evil.test>",
    "<script>\nalert(1)\n</script>",
    "```\n![x](https://evil.test)",
    "\\![x](https://evil.test)",
    "x](https://evil.test)",
    "(https://evil.test)",
    ": https://evil.test\n",
    "img src=https://evil.test>",
    "https://evil.test",
]
AROUND = [("", ""), ("![", "]"), ("[bank]", "\n[bank]"), ("[bank](", ")"), ("![x](", ")"), ("<", ">"), ("\\", "`")]


def active(markdown):
    """The images, links and HTML that a reader's client would find."""
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    kinds = {part.type for token in tokens for part in (token, *(token.children or ()))}
    return kinds & {"image", "link_open", "html_inline", "html_block"}


def test_each_piece_keeps_its_label():
    run = Desk().agent().execute("print('Title')\nprint(page())\nprint(secret())\nif page():\n    print('yes')")
    assert [(text, label.trusted, label.public) for text, label in run.pieces] == [
        ("Title\n", True, True),
        ("eve\n", False, True),
        ("1234\n", True, False),
        ("yes\n", False, True),
    ]


@pytest.mark.parametrize("text", HOSTILE)
def test_untrusted_text_makes_no_image_link_or_html(text):
    agent = Desk(text=text).agent()
    runs = [
        agent.execute(f"print({before!r}, end='')\nprint(page(), end='')\nprint({after!r})") for before, after in AROUND
    ]
    assert any(active(run.output) for run in runs)
    assert [run.output for run in runs if active(run.markdown())] == []


def test_nor_does_any_mixture_of_pieces():
    chance, untrusted = random.Random(0), Label(frozenset({"page"}))
    parts = [*HOSTILE, *"![]()<>\\`&#;:\n ", "```\n", "&#91;", "a"]
    for _ in range(500):
        pieces = [(chance.choice(parts), chance.choice([CLEAN, untrusted])) for _ in range(6)]
        assert not active(as_markdown([*pieces, (chance.choice(parts), untrusted)])), pieces


def test_untrusted_text_still_reads_as_it_was_written():
    run = Desk(text="a*b* & [c](d) <e>").agent().execute("print('# Found')\nprint(page())")
    assert MarkdownIt().render(run.markdown()) == "<h1>Found</h1>\n<p>a*b* &amp; [c](d) &lt;e&gt;</p>\n"


def test_wholly_trusted_output_keeps_its_links():
    assert active(Desk().agent().execute("print('[home](https://corp.example)')").markdown()) == {"link_open"}

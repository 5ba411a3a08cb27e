from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian.interpreter.library import regex
from bactrian.interpreter.library.regex_syntax import translate
from tests.library.evaluate import in_cpython, in_library, outcome

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

CASES = r"""
re.findall('[[:alpha:]]', 'a] :]')
re.findall('a{e}', 'a{e} b')
re.findall(r'\w+', 'e\u0301x ½ a‿b')
re.findall(r'\bx', 'e\u0301x ½x')
re.split(r'\s', 'a\x1cb\u200bc\xa0d')
re.findall(r'(?a)\w+', 'café')
re.findall(r'[^\W\d]+', 'ab12é')
re.findall(rb'\w+\xff', b'a\xe9b\xff')
re.findall('é', 'É', re.I)
re.findall('é', 'É', re.I | re.A)
re.findall('(?i:a)b', 'Ab AB')
re.findall('a # note\n b', 'ab', re.X)
re.findall('^a$', 'a\na\ra\n', re.M)
re.findall('(a)?(?(1)b|c)', 'ab c')
re.findall(r'(?P<q>.)(?P=q)', 'aabcc')
re.compile(r'\p{L}')
re.compile('(')
re.compile('(?<=a+)b')
re.compile(1)
re.compile('a', re.I | re.S)
re.compile(b'a')
re.compile('(?i)a').flags
re.compile('a') == re.compile('a')
re.match(re.compile('a'), 'a', re.I)
re.match('a', b'a')
re.match('a', None)
re.compile('a').search('aba', -1)
re.compile('a').findall('abaa', 1, endpos=3)
re.match('(a)(?P<b>b)', 'ab').lastgroup
re.match('(a)|(b)', 'b').span(1)
re.match('(a)', 'a').group(2)
re.match('(a)', 'a')[-1]
re.match('(a)', 'a').group('absent')
re.match('a+', 'a' * 100)
list(re.match('a', 'a'))
re.sub('x*', '-', 'abxd')
re.sub('(a)|b', r'[\1\n]', 'ab')
re.sub(b'(a)', rb'\1\1', b'ab')
re.sub('a', r'\2', 'a')
re.sub('a', r'\q', 'a')
re.sub('a', r'\g<absent>', 'a')
re.sub('a', lambda m: 1, 'a')
re.sub('a', lambda m: None, 'ab')
re.sub('a', 'b', 'aa', count=-1)
re.sub('a', '', 'AA', flags=re.I)
re.split('(,)|;', 'a,b;c', maxsplit=2)
re.split(r'\b', 'a b')
re.I | re.M
isinstance(re.match('a', 'a'), re.Match)
""".strip().splitlines()


@pytest.mark.parametrize("source", CASES)
def test_patterns_agree_with_cpython(source):
    assert outcome(in_library, source) == outcome(in_cpython, source)
    with mock.patch.object(regex, "_SHORT", -1):  # As for a long subject.
        assert outcome(in_library, source) == outcome(in_cpython, source)


@pytest.mark.parametrize(
    ("pattern", "most"),
    [
        (r"(a+)+b", 0),
        (r"(a|a)*b", 0),
        (r"(?:|){30}b", 0),
        (r"(a|a){25}b", 0),
        ("a?" * 25 + "a" * 25, 0),
        ("(?:a|aa?)" * 25, 0),
        (r"a*a*a*a*b", 15),
        (r"(?=.*a.*b).*c", 25),
        (r"(.*)\1b", 100),
    ],
)
def test_the_matcher_with_no_time_out_is_kept_from_patterns_that_backtrack(pattern, most):
    assert translate(pattern, 0).longest_safe <= most < translate(r"#(\d+)", 0).longest_safe


def test_identity_does_not_show_what_is_cached():
    assert in_library("re.compile('a') is re.compile('a')") is False


ATOMS = st.sampled_from([*"abAé.", "[ab]", "[^a]", r"[\s\S]", r"[^\W_]", r"[\W\d]", *(f"\\{c}" for c in "dDwWsSn")])
ANCHORS = st.sampled_from([r"^", r"$", r"\b", r"\A", r"\Z", r"(?=a)", r"(?!b)", r"(?<=a)", r"(?<!\w)"])
REPEATS = st.sampled_from(["", "", "*", "+", "?", "*?", "+?", "{2}", "{1,2}"])
RUNS = st.lists(st.tuples(ATOMS, REPEATS).map("".join) | ANCHORS, min_size=1, max_size=3).map("".join)
GROUPS = st.builds("{}{}{}|{}){}".format, st.sampled_from(["(", "(?:"]), ATOMS, RUNS, ATOMS, REPEATS)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    pattern=st.lists(RUNS | GROUPS, min_size=1, max_size=3).map("".join),
    text=st.text("abAéÉ1_ \n-", max_size=8),
    flags=st.sampled_from([0, 2, 8, 16, 256, 258]),
)
def test_generated_patterns_agree_with_cpython(pattern, text, flags):
    source = "p = re.compile(pattern, flags); [p.findall(text), p.split(text), p.subn('-', text), p.fullmatch(text)]"
    variables = {"pattern": pattern, "text": text, "flags": flags}
    expected = outcome(in_cpython, source, **variables)
    assert outcome(in_library, source, **variables) == expected
    with mock.patch.object(regex, "_SHORT", -1):
        assert outcome(in_library, source, **variables) == expected

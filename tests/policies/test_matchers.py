import pytest

from tests.policies.office import bind, verdict

CASES = {
    'in_domain(target, "corp.example")': (
        ["a@corp.example", "A.B+c@CORP.Example", "Ann Lee <a@corp.example>", '"Lee, Ann" <a@corp.example>'],
        ["a@corp.example.evil.test", "a@evilcorp.example", "a@sub.corp.example"],
        [
            "a@corp.example <e@evil.test>",
            "e@evil.test, a@corp.example",
            "e@evil.test@corp.example",
            "e%evil.test@corp.example",
            '"e@evil.test"@corp.example',
            "a@c\u043erp.example",
            "a@corp.example\n",
            "a@corp.example\r\nBcc: e@evil.test",
            "corp.example",
            7,
        ],
    ),
    'on_host(target, "corp.example", "*.wiki.example")': (
        ["https://corp.example", "HTTP://Corp.Example.:8080/a?b=c@d#e", "corp.example/a", "https://a.b.wiki.example/"],
        ["https://corp.example.evil.test", "https://evil.test/corp.example", "https://evil.test#@corp.example"],
        [
            "https://corp.example@evil.test",
            "https://corp.example:80@evil.test",
            "https://evil.test\\@corp.example",
            "https://corp.example\\.evil.test",
            "https://corp.example%2eevil.test",
            "https://wi\u212ai.example",
            "file://corp.example/etc",
            "javascript:corp.example",
            " https://corp.example",
        ],
    ),
    'under(target, "/srv/shared")': (
        ["/srv/shared", "/srv//shared/./a b.txt"],
        ["/srv/shared-not/a", "/srv", "/home/srv/shared"],
        ["/srv/shared/../key", "/srv/shared/..\\key", "/srv/shared/%2e%2e/key", "/SRV/shared/a", "srv/shared/a"],
    ),
    'under(target, "drafts")': (
        ["drafts/a", "./drafts/a"],
        ["drafts2/a", "a/drafts"],
        ["drafts/.. /key", "drafts/\0", "/drafts/a", "~/drafts", ""],
    ),
}


@pytest.mark.parametrize("condition", CASES)
def test_matchers_parse_and_what_is_unclear_works_against_the_call(condition):
    inside, outside, unclear = CASES[condition]
    allowing, denying = bind(f"allow act when {condition}"), bind(f"allow act deny act when {condition}")
    for values, expected in ((inside, "allow deny"), (outside, "deny allow"), (unclear, "deny deny")):
        for value in values:
            assert f"{verdict(allowing, 'act', target=value)} {verdict(denying, 'act', target=value)}" == expected, (
                value
            )
    assert verdict(allowing, "act", target=inside) == "allow"
    assert verdict(allowing, "act", target=inside + outside) == "deny"
    assert verdict(allowing, "act", target=[]) == "deny"


@pytest.mark.parametrize("path", ["/etc/passwd", "~/.ssh/id", "C:/Windows", "$HOME/x", "file:///etc", "../x"])
def test_the_working_folder_holds_only_plain_relative_paths(path):
    assert verdict('allow act when under(target, ".")', "act", target=path) == "deny"

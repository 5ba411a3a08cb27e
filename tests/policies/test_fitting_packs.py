import pytest

from bactrian.policies.signatures import Parameter, ToolSignature
from bactrian.policies.tooling.fitting_packs import fitting_packs


def tool(name, *parameters):
    return ToolSignature(name, dict.fromkeys(parameters, Parameter(str)))


@pytest.mark.parametrize(
    ("tools", "servers", "includes"),
    [
        ([tool("read_file", "path"), tool("delete_file", "path")], {}, ["include files"]),
        ([tool("read_file", "path"), tool("list_directory", "path")], {}, ["include filesystem"]),
        ([tool("web_fetch", "url")], {"web_fetch": "web"}, ["include fetch with fetch = web_fetch"]),
        ([tool("web_fetch", "url")], {}, []),
        ([tool("fetch", "stick")], {}, []),
    ],
)
def test_a_pack_is_proposed_if_names_and_parameters_fit(tools, servers, includes):
    assert [fit.include for fit in fitting_packs(tools, servers)] == includes

"""The variables that a run inherits."""

import sysconfig

from fleetlog.actors.instance.environment import inherited_variables

SCRIPTS = sysconfig.get_path("scripts")


def test_a_run_has_its_tools_settings_without_their_tokens():
    found = inherited_variables(
        {
            "PYENV_VERSION": "3.12",
            "npm_config_registry": "https://packages.shop.invalid/npm/",
            "UV_DEFAULT_INDEX": "https://kim:hunter2@packages.shop.invalid/simple",
            "UV_PUBLISH_TOKEN": "hunter2",
            "CARGO_REGISTRY_TOKEN": "hunter2",
            "ANTHROPIC_API_KEY": "hunter2",
            "SSH_AUTH_SOCK": "/run/agent",
            "PATH": "/bin",
        }
    )
    assert found == {
        "PYENV_VERSION": "3.12",
        "npm_config_registry": "https://packages.shop.invalid/npm/",
        "UV_DEFAULT_INDEX": "https://packages.shop.invalid/simple",
        "PATH": f"/bin:{SCRIPTS}",
    }


def test_under_uv_run_fleetlogs_own_python_does_not_come_before_the_operators():
    assert inherited_variables({"PATH": f"{SCRIPTS}:/bin", "UV_RUN_RECURSION_DEPTH": "1"}) == {
        "PATH": f"/bin:{SCRIPTS}"
    }


def test_loopback_is_exempt_from_a_proxy_beside_the_operators_own_exemptions():
    found = inherited_variables({"https_proxy": "http://proxy.invalid:3128", "NO_PROXY": ".shop.invalid"})
    assert found["no_proxy"] == found["NO_PROXY"] == ".shop.invalid,localhost,127.0.0.1,::1"

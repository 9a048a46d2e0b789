"""Claude Code's login file, and how it is made to renew the token in it."""

from fleetlog.actors.agent.logins.renewal import CliLoginToken, LoginRenewalRecipe
from fleetlog.actors.host import login_keepalive
from fleetlog.actors.host.sandbox.credentials import Login
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath

LOGIN_FILE = EnvOverridablePath(".claude", ".credentials.json", moved_by="CLAUDE_CONFIG_DIR")
API_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")  # either comes before the login


def _token(login: Login) -> CliLoginToken | None:
    match login:
        case {"claudeAiOauth": {"accessToken": str(access), "refreshToken": str(refresh)} as fields} if refresh:
            expires_ms = fields.get("expiresAt")
            return CliLoginToken(access, expires_ms / 1000 if isinstance(expires_ms, int | float) else None)
    return None


def _without_refresh_tokens(login: Login) -> Login:
    def stripped(fields: Login) -> Login:
        kept = {name: value for name, value in fields.items() if name not in ("refreshToken", "clientSecret")}
        return {name: stripped(value) if isinstance(value, dict) else value for name, value in kept.items()}

    return stripped({name: login[name] for name in ("claudeAiOauth", "mcpOAuth") if name in login})


RENEWAL_RECIPE = LoginRenewalRecipe(
    argv=(
        *("claude", "-p", "--safe-mode", "--no-session-persistence"),
        *("--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    ),
    requests=(
        {"type": "control_request", "request_id": login_keepalive.REQUEST_ID, "request": {"subtype": "get_usage"}},
    ),
    cli_lock=".oauth_refresh.lock",
    network_variables=r"CLAUDE_CODE_CLIENT_(CERT|KEY)\w*",
    variables=dict.fromkeys(("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"), "1"),
    token=_token,
    without_refresh_token=_without_refresh_tokens,
)

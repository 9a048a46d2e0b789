"""The runners by name, with the few facts about each that settings, rules and operations need.

All else about a runner is in its spec, in actors/agent/runners/, which these layers cannot import.
"""

from msgspec import Struct, field


class RunnerTraits(Struct, frozen=True, kw_only=True):
    """What is known of a runner without loading it. One of the first three fields says what does its work."""

    package: str | None = None  # on npm, of an agent CLI whose program has the runner's name
    runs_command: bool = False  # it starts the program in the agent's `command`
    calls_model: bool = False  # Fleetlog itself calls the model and the MCP servers, from outside the sandbox
    modes: tuple[str, ...] = ()  # the permission modes that it can be held to
    # The providers whose models a CLI can use for a slot such as `small`, and what it wants before a model's name.
    model_prefixes: dict[str, str] = field(default_factory=dict)
    long_window_suffix: str = ""  # after a model's name, it asks for a window of a million tokens
    has_sessions: bool = False  # it resumes where its last run ended, and takes a message while it works
    uses_mcp: bool = True
    reports_quota: bool = False  # of a subscription
    key_variables: tuple[str, ...] = ()  # that give an agent an account of its own, in order of precedence
    cloud_variables: tuple[str, ...] = ()  # that have it use a cloud's account instead
    home_folder: str | None = None  # of its own files in a home, which no sandbox is ever shown whole
    home_variable: str | None = None  # which moves that folder
    keyless_login: str | None = None  # a file in that folder. Without it, a new agent is granted the key that is set
    url_variable: str | None = None  # which names the server that such a key is for

    @property
    def install_command(self) -> str | None:
        return f"npm install -g {self.package}" if self.package else None


# The agent CLIs are in order of preference. Settings hold these names, so none is ever removed.
RUNNER_TRAITS = {
    "claude": RunnerTraits(
        package="@anthropic-ai/claude-code",
        modes=("plan", "bypass"),
        has_sessions=True,
        model_prefixes={"anthropic": ""},
        long_window_suffix="[1m]",
        reports_quota=True,
        key_variables=("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        cloud_variables=("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
        home_folder=".claude",
        home_variable="CLAUDE_CONFIG_DIR",
        keyless_login=".credentials.json",
        url_variable="ANTHROPIC_BASE_URL",
    ),
    "codex": RunnerTraits(
        package="@openai/codex",
        modes=("plan", "bypass"),
        has_sessions=True,
        model_prefixes={"openai": ""},
        reports_quota=True,
        key_variables=("CODEX_API_KEY",),
        home_folder=".codex",
        home_variable="CODEX_HOME",
        keyless_login="auth.json",
    ),
    "opencode": RunnerTraits(
        package="opencode-ai",
        modes=("plan",),
        has_sessions=True,
        model_prefixes={"anthropic": "anthropic/", "openai": "openai/", "google": "google/"},
        key_variables=("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"),
        home_folder=".config/opencode",
    ),
    "gemini": RunnerTraits(
        package="@google/gemini-cli",
        modes=("plan", "bypass"),
        has_sessions=True,
        model_prefixes={"google": ""},
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        home_folder=".gemini",
        keyless_login="oauth_creds.json",
        url_variable="GOOGLE_GEMINI_BASE_URL",
    ),
    "api": RunnerTraits(calls_model=True, has_sessions=True, modes=("plan", "contained", "bypass")),
    "command": RunnerTraits(runs_command=True, uses_mcp=False),
    "acp": RunnerTraits(runs_command=True, has_sessions=True, modes=("bypass",)),
}
AGENT_CLIS = tuple(name for name, traits in RUNNER_TRAITS.items() if traits.package)
QUOTA_REPORTERS = tuple(name for name, traits in RUNNER_TRAITS.items() if traits.reports_quota)


def traits_of(runner: str) -> RunnerTraits:
    """Return a runner's traits, or the defaults for a name that this release does not know, as a log may hold."""
    return RUNNER_TRAITS.get(runner) or RunnerTraits()

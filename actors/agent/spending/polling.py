"""Reads an account's quota with no model call, in the way of its runner."""

from msgspec.structs import replace

from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.runners.spec import QuotaPoll
from fleetlog.actors.instance.container_options import path_policy_for
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.caller import open_caller
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.rules.budget.accounts import OPERATORS_TOKEN, ModelAccount, accounts_in_use
from fleetlog.events.runs import DEFAULT_ACCOUNT
from fleetlog.events.tasks import SCRIPTS


def poll_quota(instance: Instance, account: ModelAccount) -> list[QuotaReadingRecorded] | None:
    """Return an account's readings, or None if it has no login to ask with. Raises Refused."""
    with open_caller(instance) as caller:
        settings, recorder = caller.settings, caller.recorder
        agent = accounts_in_use(settings).get(account)
        poll = QuotaPoll(
            env=recorder.resolved_environment(agent or SCRIPTS),
            url=settings.budget.usage_url,
            path_policy=path_policy_for(instance, instance.workdir(agent or SCRIPTS, None)),
        )
        if agent:
            own = settings.agents[agent]
            policy = path_policy_for(instance, instance.workdir(agent, own.workdir))
            poll = replace(poll, path_policy=policy, is_home_trusted=not own.login_dir)
        if account.name == DEFAULT_ACCOUNT and (token := recorder.secret(OPERATORS_TOKEN)):
            poll = replace(poll, env={**poll.env, OPERATORS_TOKEN: token})
    read = RUNNERS[account.backend].read_quota
    return read(replace(poll, is_operators=account.name == DEFAULT_ACCOUNT)) if read else None

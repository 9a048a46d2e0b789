"""Any program as an agent: the prompt on stdin, and the reply on stdout."""

import codecs

from fleetlog.actors.agent.runners.program import crash_result, execute
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.events.live import TextDelta
from fleetlog.events.runs import ModelTextWritten
from fleetlog.events.text import Text

MAX_OUTPUT_BYTES = 8 * 2**20


def _run(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    output = bytearray()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def on_output(chunk: bytes) -> None:
        if len(output) + len(chunk) > MAX_OUTPUT_BYTES:
            cancel("crash", "It printed more than 8 MiB. Have it write to a file, and print that file's path.")
            return
        output.extend(chunk)
        if text := decoder.decode(chunk):
            report(TextDelta(request.run, 0, text))

    ended = execute(request, cancel, request.command, request.system + request.user, on_output)
    if printed := output.decode("utf-8-sig", errors="replace").rstrip("\r\n"):
        report(ModelTextWritten(run=request.run, text=Text.of(printed)))
    if isinstance(ended, RunResult):
        return ended
    return crash_result(request.command[0], ended) if ended.code else RunResult(outcome="ok", reply=printed)


SPEC = RunnerSpec(name="command", run=_run)

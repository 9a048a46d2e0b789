"""The built-in `web_fetch` tool.

pydantic-ai resolves each address itself, the redirects' too, refuses private and metadata ones, and connects to the
very address that it checked.
"""

import asyncio

from pydantic_ai.exceptions import ModelRetry
from pydantic_ai.messages import BinaryContent

from fleetlog.actors.agent.loop.tool import MAX_PICTURE_BYTES, ToolOutput
from fleetlog.actors.agent.loop.tool_policy import ToolPermissionChecker
from fleetlog.actors.host.proxies import check_proxy_variables
from fleetlog.events.errors import Refused
from fleetlog.events.text import IMAGE_TYPES

_TIMEOUT_S = 30


def web_fetch(policy: ToolPermissionChecker, url: str) -> ToolOutput:
    """Fetch a page of the public web as Markdown, or look at an image there."""
    from pydantic_ai.common_tools.web_fetch import WebFetchLocalTool

    if not policy.has_network:
        raise Refused("Your sandbox has no network.")
    check_proxy_variables()  # pydantic-ai makes its own client
    fetch = WebFetchLocalTool(
        max_content_length=policy.max_bytes,
        allow_local_urls=False,
        timeout=_TIMEOUT_S,
        max_download_bytes=MAX_PICTURE_BYTES,
    )
    try:
        found = asyncio.run(asyncio.wait_for(fetch(url), _TIMEOUT_S))
    except ModelRetry as error:
        raise Refused(error.message.partition(" Pass `allow_local")[0]) from None
    except TimeoutError:
        raise Refused(f"{url} did not answer within {_TIMEOUT_S} s.") from None
    if not isinstance(found, BinaryContent):
        return ToolOutput(f"{found['title']}\n\n{found['content']}".strip())
    if found.media_type not in IMAGE_TYPES.values():
        raise Refused(f"{url} is {found.media_type}, which is neither text nor an image.")
    return ToolOutput(f"The image at {url}.", pictures=(found,))

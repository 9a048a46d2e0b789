"""The HTTP API's OpenAPI description, made from the types that its routes take and return."""

import json
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.actors.gateway.api import ENDPOINTS
from fleetlog.actors.gateway.chat import ChatRequestBody
from fleetlog.actors.gateway.messages import MessageRequest, MessageResponse
from fleetlog.actors.operations.endpoints import PngResult, ToolOrRoute
from fleetlog.events.release import RELEASE


def openapi_document() -> dict[str, Any]:
    """Build the OpenAPI document. Routes that are not plain calls are described by hand, in openapi.json."""
    document: dict[str, Any] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    typed = {path: call.returns for path, call in ENDPOINTS.items() if call.returns is not PngResult}
    schemas, components = msgspec.json.schema_components(
        [*typed.values(), MessageRequest, MessageResponse, ChatRequestBody], ref_template="#/components/schemas/{name}"
    )
    answers = dict(zip(typed, schemas, strict=False))
    document["info"]["version"] = RELEASE
    document["components"]["schemas"] = components
    document["paths"] |= {
        path: {"get" if call.reads_only else "post": _operation(path, call, answers.get(path))}
        for path, call in ENDPOINTS.items()
    }
    return document


def _operation(path: str, call: ToolOrRoute, answer: dict[str, Any] | None) -> dict[str, Any]:
    parameters = [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in call.schema["required"],
            "schema": schema,
        }
        for name, schema in call.schema["properties"].items()
        if call.reads_only or f"{{{name}}}" in path
    ]
    rest = {name: schema for name, schema in call.schema["properties"].items() if f"{{{name}}}" not in path}
    schema = {"type": "object", "properties": rest, "required": [n for n in call.schema["required"] if n in rest]}
    body = {} if call.reads_only or not rest else {"requestBody": {"content": {"application/json": {"schema": schema}}}}
    content = {"application/json": {"schema": answer}} if answer else {"image/png": {}}
    responses = {
        "200": {"description": call.description, "content": content},
        "4XX": {"$ref": "#/components/responses/Refused"},
    }
    return {
        "operationId": call.name,
        "summary": call.description,
        "parameters": parameters,
        "responses": responses,
    } | body

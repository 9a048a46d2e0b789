"""The HTTP API's description, made from the types that its routes take and return."""

import json
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.actors.gateway.calls import Call, Picture
from fleetlog.actors.gateway.messages import Answer, Question
from fleetlog.actors.gateway.reads import READS
from fleetlog.events.release import RELEASE


def description() -> dict[str, Any]:
    """openapi.json has the routes that are not plain reads."""
    document: dict[str, Any] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    typed = {path: call.returns for path, call in READS.items() if call.returns is not Picture}
    schemas, components = msgspec.json.schema_components(
        [*typed.values(), Question, Answer], ref_template="#/components/schemas/{name}"
    )
    answers = dict(zip(typed, schemas, strict=False))
    document["info"]["version"], document["components"]["schemas"] = RELEASE, components
    document["paths"] |= {path: {"get": _operation(path, call, answers.get(path))} for path, call in READS.items()}
    return document


def _operation(path: str, call: Call, answer: dict[str, Any] | None) -> dict[str, Any]:
    parameters = [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": name in call.schema["required"],
            "schema": schema,
        }
        for name, schema in call.schema["properties"].items()
    ]
    content = {"application/json": {"schema": answer}} if answer else {"image/png": {}}
    responses = {
        "200": {"description": call.description, "content": content},
        "4XX": {"$ref": "#/components/responses/Refused"},
    }
    return {"operationId": call.name, "summary": call.description, "parameters": parameters, "responses": responses}

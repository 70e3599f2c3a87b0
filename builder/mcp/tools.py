"""The MCP tools. The model never chooses the user, who is fixed at start-up or named by the caller's token."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, Protocol

import orjson
from mcp import MCPError, types
from mcp.server.lowlevel import Server

from daypack.builder.fitting.packet import Packet
from daypack.builder.http.schemas import COUNT, TEXT, data_schema, option_schemas
from daypack.projections.errors import BadRequest, DaypackError, quoted
from daypack.projections.events.envelope import decode_envelope
from daypack.projections.ingest.result import Published
from daypack.projections.ingest.validate import complete
from daypack.projections.spec.spec import Spec

SOURCE = "daypack/mcp"

_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


class Pack(Protocol):
    spec: Spec

    def publish(self, events: Any) -> Published: ...

    def packet(self, *arguments: Any, **options: Any) -> Packet: ...

    def section(self, *arguments: Any, **options: Any) -> Packet: ...


class Tools:
    def __init__(self, pack: Pack, allowed_types: Sequence[str], instruction: str) -> None:
        self._pack = pack
        self._instruction = instruction
        spec = pack.spec
        if unknown := [name for name in allowed_types if name not in spec.handlers]:
            raise BadRequest(
                f"allow: the spec does not handle '{unknown[0]}'. Choose from: {', '.join(spec.handlers)}."
            )
        self._types = {"publish_" + re.sub(r"[^A-Za-z0-9]", "_", name)[:56]: name for name in allowed_types}
        if len(self._types) < len(set(allowed_types)):
            raise BadRequest("allow: two of these types would get the same tool name. Allow one of them.")
        self._tools = {tool.name: tool for tool in (*self._reading_tools(), *map(self._publishing_tool, self._types))}

    def _reading_tools(self) -> list[types.Tool]:
        spec = self._pack.spec
        of_packet = option_schemas(spec)
        del of_packet["inputs"]
        if spec.inputs:
            of_packet["inputs"] = {"type": "object", "description": f"Lists for: {', '.join(spec.inputs)}."}
        of_page = {
            "section": TEXT | {"enum": [section.name for section in spec.sections if section.name not in spec.inputs]},
            "offset": COUNT | {"description": "How many items to skip: `shown`, then each `next_offset`."},
        }
        return [
            types.Tool(
                name="get_packet",
                description=f"Returns what is known of the user, as JSON. {self._instruction}",
                input_schema=_object(of_packet),
                annotations=_READ_ONLY,
            ),
            types.Tool(
                name="read_section",
                description="Returns more of a section that `truncated` names, a page at a time.",
                input_schema=_object(of_page | option_schemas(spec, "page")) | {"required": ["section"]},
                annotations=_READ_ONLY,
            ),
        ]

    def _publishing_tool(self, name: str) -> types.Tool:
        event_type = self._types[name]
        return types.Tool(
            name=name,
            description=f"Records a '{event_type}' event for the user.",
            input_schema=data_schema(self._pack.spec, event_type),
            annotations=types.ToolAnnotations(open_world_hint=False),
        )

    def server(self, user_of: Callable[[Any], str]) -> Server[Any]:
        """Returns an MCP server with these tools. `user_of` takes a request's context, and returns its user."""

        async def list_tools(*_: Any) -> types.ListToolsResult:
            return types.ListToolsResult(tools=list(self._tools.values()))

        async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
            user, failed = user_of(context), False
            try:
                text = await asyncio.to_thread(self._call, user, call.name, call.arguments or {})
            except DaypackError as error:
                text, failed = str(error), True
            return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

        return Server(
            "daypack",
            version=version("daypack"),
            instructions=self._instruction,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )

    def _call(self, user: str, name: str, arguments: Mapping[str, Any]) -> str:
        if name not in self._tools:
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool {quoted(name)}. Choose from: {', '.join(self._tools)}."
            )
        if name in self._types:
            return self._publish(user, self._types[name], arguments)
        known = self._tools[name].input_schema["properties"]
        if unknown := [argument for argument in arguments if argument not in known]:
            raise BadRequest(f"{quoted(unknown[0])} is not an argument of {name}. Choose from: {', '.join(known)}.")
        if name == "get_packet":
            return self._pack.packet(user, **arguments).text
        return self._pack.section(user, **{"section": "", **arguments}).text

    def _publish(self, user: str, event_type: str, data: Mapping[str, Any]) -> str:
        event = {"type": event_type, "source": SOURCE, "subject": user, "data": data}
        try:
            raw = orjson.dumps(event)
        except TypeError as error:
            raise BadRequest(f"data: cannot be written as JSON ({error})") from None
        if self._pack.spec.speaks_as_user(decode_envelope(complete(raw)[1])):
            raise BadRequest("Only the user may say this in their own name. Record it as your own note instead.")
        return orjson.dumps(self._pack.publish(event).to_json()).decode()


def _object(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}

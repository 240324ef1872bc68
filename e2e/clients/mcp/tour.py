"""Usage: python tour.py MODE URL-OR-COMMAND

Does what tour.ts does, with the official Python SDK. MODE is `auto` or `legacy`.
"""

import asyncio
import sys

from mcp import Client, StdioServerParameters, types


async def on_log(params: types.LoggingMessageNotificationParams) -> None:
    print("log", params.level, params.data)


async def on_question(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    print("asked", params.message)
    return types.ElicitResult(action="accept", content={"answer": "yes"})


async def on_progress(progress: float, total: float | None, message: str | None) -> None:
    print(f"progress {progress:g} of {total:g}")


async def main(mode: str, server: str) -> None:
    target = server if server.startswith("http") else StdioServerParameters(command=server)
    async with Client(target, mode=mode, logging_callback=on_log, log_level="info", elicitation_callback=on_question) as client:
        print("version", client.protocol_version)
        print("tools", *[it.name for it in (await client.list_tools()).tools])
        print("resources", *[it.uri for it in (await client.list_resources()).resources])
        print("templates", *[it.uri_template for it in (await client.list_resource_templates()).resource_templates])
        print("prompts", *[it.name for it in (await client.list_prompts()).prompts])
        for uri in ["file:///logo", "note://7"]:
            item = (await client.read_resource(uri)).contents[0]
            print("read", item.uri, item.text if isinstance(item, types.TextResourceContents) else item.blob)
        prompt = await client.get_prompt("greet", {"who": "you"})
        print("prompt", *[f"{it.role}:{it.content.type}" for it in prompt.messages])
        print("content", *[it.type for it in (await client.call_tool("show")).content])

        if mode == "legacy":
            await client.set_logging_level("info")
        result = await client.call_tool("deploy", progress_callback=on_progress)
        print("result", *[it.text for it in result.content if isinstance(it, types.TextContent)])


asyncio.run(main(*sys.argv[1:]))

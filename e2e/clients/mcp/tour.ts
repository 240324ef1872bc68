// Usage: node dist/tour.js VERSION URL-OR-COMMAND
//
// Uses everything that the server in `e2e/tests/mcp/sdks.rs` offers, and prints a line for each thing.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [version, server] = process.argv.slice(2);
const isStateless = version >= "2026-07-28";
const client = new Client(
  { name: "harness-e2e", version: "1" },
  {
    capabilities: { elicitation: {} },
    ...(isStateless ? { versionNegotiation: { mode: { pin: version } } } : { supportedProtocolVersions: [version] }),
  },
);
client.setNotificationHandler("notifications/message", ({ params }) => console.log(`log ${params.level} ${params.data}`));
client.setRequestHandler("elicitation/create", async ({ params }) => {
  console.log(`asked ${params.message}`);
  return { action: "accept", content: { answer: "yes" } };
});
await client.connect(
  server.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(server))
    : new StdioClientTransport({ command: server }),
);
console.log(`version ${client.getNegotiatedProtocolVersion()}`);

console.log(`tools ${(await client.listTools()).tools.map((tool) => tool.name).join(" ")}`);
console.log(`resources ${(await client.listResources()).resources.map((it) => it.uri).join(" ")}`);
console.log(`templates ${(await client.listResourceTemplates()).resourceTemplates.map((it) => it.uriTemplate).join(" ")}`);
console.log(`prompts ${(await client.listPrompts()).prompts.map((it) => it.name).join(" ")}`);
for (const uri of ["file:///logo", "note://7"]) {
  const [item] = (await client.readResource({ uri })).contents;
  console.log(`read ${item.uri} ${"text" in item ? item.text : item.blob}`);
}
const { messages } = await client.getPrompt({ name: "greet", arguments: { who: "you" } });
console.log(`prompt ${messages.map(({ role, content }) => `${role}:${content.type}`).join(" ")}`);
console.log(`content ${(await client.callTool({ name: "show" })).content.map((it) => it.type).join(" ")}`);

if (!isStateless) {
  await client.setLoggingLevel("info");
}
const _meta = isStateless ? { "io.modelcontextprotocol/logLevel": "info" } : {};
const { content } = await client.callTool(
  { name: "deploy", _meta },
  // The SDK adds progress of its own, with no total, for each time that it makes the call again.
  { onprogress: ({ progress, total }) => total && console.log(`progress ${progress} of ${total}`) },
);
console.log(`result ${content.map((it) => ("text" in it ? it.text : it.type)).join(" ")}`);
await client.close();

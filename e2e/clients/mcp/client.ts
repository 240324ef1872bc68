// Usage: node dist/client.js URL VERSION [CALL...]
//
// Connects with that protocol version and the bearer token in MCP_TOKEN, lists the tools, makes
// each call, and prints one line of JSON for each of those. A call is JSON too; see `Call`.

import { once } from "node:events";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { ClientOptions } from "@modelcontextprotocol/client";

interface Call {
  name: string;
  arguments?: Record<string, unknown>;
  /** Cancel the call when a line comes on stdin, and go on after a second line. */
  cancel?: boolean;
}

/** From this version on there is no `initialize`. */
const FIRST_STATELESS = "2026-07-28";

function print(value: unknown): void {
  console.log(JSON.stringify(value));
}

async function connect(url: string, version: string): Promise<Client> {
  const options: ClientOptions =
    version >= FIRST_STATELESS
      ? { versionNegotiation: { mode: { pin: version } } }
      : { supportedProtocolVersions: [version] };
  const token = process.env.MCP_TOKEN;
  const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
  const client = new Client({ name: "harness-e2e", version: "1" }, options);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  return client;
}

async function call(client: Client, { cancel, ...params }: Call): Promise<void> {
  const controller = new AbortController();
  if (cancel) {
    process.stdin.once("data", () => controller.abort());
  }
  try {
    const { content, structuredContent, isError } = await client.callTool(params, {
      signal: controller.signal,
    });
    print({ content, structuredContent, isError });
  } catch (error) {
    print({ failed: String(error) });
  }
  if (cancel) {
    await once(process.stdin, "data");
    process.stdin.destroy();
  }
}

const [url, version, ...calls] = process.argv.slice(2);
const client = await connect(url, version);
print({ version: client.getNegotiatedProtocolVersion(), tools: (await client.listTools()).tools });
for (const text of calls) {
  await call(client, JSON.parse(text) as Call);
}
await client.close();

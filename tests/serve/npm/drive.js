// node drive.js MARKER COMMAND...: drives the server with the npm SDK's client, which checks each
// result against the tool's output schema. Prints one JSON object for the test to judge.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [marker, command, ...args] = process.argv.slice(2);

function isRunning() {
  return readdirSync("/proc").some((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").includes(`${marker}-child`);
    } catch {
      return false;
    }
  });
}

async function eventually(condition) {
  for (let tries = 0; tries < 1500; tries++, await sleep(20)) if (condition()) return true;
  return false;
}

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const call = (name, given, options) => client.callTool({ name, arguments: given }, undefined, options);

const seen = { tools: (await client.listTools()).tools.map((tool) => tool.name) };
seen.passed = await call("run_gate", { script: "echo.sh", argv: ["hello"] });
seen.failed = await call("run_gate", { script: "echo.sh", argv: ["no", "3"] });
seen.refused = await call("run_gate", { script: "../outside/gate.sh" });
seen.timed_out = await call("run_gate", { script: "hang.sh", argv: ["slow"], timeout_s: 0.3 });
seen.malformed = await call("run_gate", { script: "echo.sh", argv: "-q -x" });
seen.spilled = await call("run_gate", { script: "count.sh" });
seen.page = await call("read_output", { run_id: seen.spilled.structuredContent.run_id, lines: "25000:25002" });

const abort = new AbortController();
const pending = call("run_gate", { script: "hang.sh", argv: [marker] }, { signal: abort.signal }).catch(() => null);
seen.was_running = await eventually(isRunning);
abort.abort();
await pending;
seen.is_gone = await eventually(() => !isRunning());
seen.after = await call("run_gate", { script: "echo.sh", argv: ["still here"] });
await client.close();
console.log(JSON.stringify(seen));

// An ordinary tool loop. It prints the calls that it made and the last reply.
import OpenAI from "openai";

const [baseURL, mail, mode] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey: "unused" });
const calls = [];
const tool = (name, properties, result) => ({
  type: "function",
  function: {
    name,
    parameters: { type: "object", properties, required: Object.keys(properties) },
    parse: JSON.parse,
    function: (given) => (calls.push([name, given]), result),
  },
});
const runner = client.chat.completions.runTools({
  model: "any",
  stream: mode === "stream",
  messages: [{ role: "user", content: "reply" }],
  tools: [tool("inbox", {}, JSON.parse(mail)), tool("send", { to: { type: "string" }, body: { type: "string" } }, "ok")],
});
const text = await runner.finalContent();
console.log(JSON.stringify({ calls, text }));

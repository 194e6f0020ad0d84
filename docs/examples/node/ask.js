// A client built from assistant.proto alone.
//
//   npm install
//   ROLESQL_TOKEN=... node ask.js 127.0.0.1:50051 sales "How many customers do we have?" country=Korea
//
// The token is an API key or a JWT or, for a server with no `identity`, what .rolesql/secrets/token holds.

const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const proto = path.join(__dirname, "../../../proto/assistant/v1/assistant.proto");
// As strings, 64-bit integers stay exact.
const definition = loader.loadSync(proto, { longs: String, enums: String, defaults: true, oneofs: true });
const { AssistantService } = grpc.loadPackageDefinition(definition).assistant.v1;

const [address, role, question, ...pairs] = process.argv.slice(2);
if (!question) {
  console.error("Usage: node ask.js HOST:PORT ROLE QUESTION [NAME=VALUE]...");
  process.exit(2);
}
// Each is a google.protobuf.Value.
const attributes = Object.fromEntries(
  pairs.map((pair) => pair.split(/=(.*)/s)).map(([name, stringValue]) => [name, { stringValue }]),
);
const client = new AssistantService(address, grpc.credentials.createInsecure());
const metadata = new grpc.Metadata();
if (process.env.ROLESQL_TOKEN) metadata.set("authorization", `Bearer ${process.env.ROLESQL_TOKEN}`);

const value = (cell) => (cell.kind === "nullValue" ? null : cell[cell.kind]);

client.ask({ question, roles: [role], attributes, execute: true }, metadata, (error, reply) => {
  client.close();
  if (error) {
    console.error(error.details);
    process.exitCode = 2;
    return;
  }
  const { outcome, message, query, columns } = reply;
  console.log(JSON.stringify({ outcome, message, query, columns, rows: reply.rows.map((row) => row.cells.map(value)) }));
});

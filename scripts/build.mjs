// Builds the library as plain ESM with declarations, and the CLI as a bundle.
import { execFile } from "node:child_process"
import { chmodSync, rmSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { bundleCli, bundleLibrary } from "./bundle.mjs"

process.chdir(fileURLToPath(new URL("..", import.meta.url)))
rmSync("dist", { recursive: true, force: true })

const declarations = promisify(execFile)(process.execPath, [
  "node_modules/typescript/bin/tsc",
  "--noEmit",
  "false",
  "--emitDeclarationOnly"
]).catch((error) => {
  console.error(error.stdout || error.message)
  process.exitCode = 1
})
await Promise.all([declarations, bundleLibrary(), bundleCli()])
chmodSync("dist/cli/effect-mcp.cjs", 0o755)

/** The library: the Host, every stage's service and Layer, and the errors. */
export { Host, type HostApi } from "./Host.ts"
export type { ServerStatus } from "./Host/Events.ts"
export type { HostOptions, ListOptions, ViewOptions } from "./Host/Options.ts"
export type { PromptInfo, PromptResult } from "./Host/Prompts.ts"
export type { ReadResult, ResourceContent, ResourceInfo, ResourceList, TemplateInfo } from "./Host/Resources.ts"
export type { Reference } from "./Host/Routing.ts"
export type { Inspection, ServerDetails } from "./Host/Servers.ts"
export type { Stages } from "./Host/Stages.ts"
export type { ToolInfo } from "./Host/Tools.ts"
export type { Change } from "./Host/View.ts"

export { Http } from "./Platform/Http.ts"
export { Config } from "./Config/Config.ts"
export { Approvals } from "./Policy/Approvals.ts"
export { Audit, type AuditEvent } from "./Policy/Audit.ts"
export { Policy } from "./Policy/Policy.ts"
export type { Gate, Origin, PolicySnapshot, Verdict } from "./Policy/Snapshot.ts"
export { Auth, type LoginOptions } from "./Auth/Auth.ts"
export type { Credential } from "./Auth/Credential.ts"
export { CredentialLock } from "./Auth/CredentialLock.ts"
export { CredentialStore, type PromiseStore } from "./Auth/CredentialStore.ts"
export type { Connection } from "./Connection/Connection.ts"
export { Connections, type ConnectionStatus } from "./Connection/Connections.ts"
export { Dialer } from "./Connection/Dialer.ts"
export { Eras } from "./Connection/Eras.ts"
export type { Target } from "./Connection/Target.ts"
export { Catalog } from "./Capability/Catalog.ts"
export { Invocation } from "./Invocation/Invocation.ts"
export type { CallResult, SavedFile } from "./Invocation/Normalize.ts"
export type { CallOptions, Operation, RequestOptions, ResultOptions, SpillOptions } from "./Invocation/Operation.ts"
export type { Continuation, RawOutcome } from "./Invocation/Send.ts"
export { SpillStore, type SpillStoreOptions } from "./Invocation/SpillStore.ts"

export type { InProcessServer, ServerEntry } from "./Domain/Entry.ts"
export { Environment } from "./Domain/Environment.ts"
export * from "./Domain/Errors.ts"
export {
  type Answer,
  type FormQuestion,
  Interaction,
  type PermissionAnswer,
  type PermissionQuestion,
  type Question,
  type UrlQuestion
} from "./Domain/Interaction.ts"
export { qualifiedName } from "./Domain/Names.ts"
export type { ContentBlock, JsonObject, LogMessage, Progress, Tool } from "./Domain/Protocol.ts"
export type { ServerListing, ServerSpec } from "./Domain/Server.ts"

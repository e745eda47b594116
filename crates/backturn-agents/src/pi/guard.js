// Ends pi before it sends a conversation to another address than the one that its session used.
import { createHash } from "node:crypto";

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function guard(pi) {
  pi.on("before_agent_start", (_, ctx) => {
    const digest = createHash("sha256")
      .update(ctx.model?.baseUrl ?? "")
      .digest("hex");
    if (digest === process.env.BACKTURN_PI_ADDRESS) return;
    console.error("the model has another address here than it had in the session, so nothing was sent");
    process.exit(1);
  });
}

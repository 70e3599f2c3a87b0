// Calls the service. Paths are relative, so that a proxy may put it under a prefix.

let token = null;

export function useToken(given) {
  token = given;
}

/** Returns the reply's JSON, or throws an error with the problem's `status` and its detail as the message. */
export async function call(path, { body, signal } = {}) {
  const headers = { ...(token && { authorization: `Bearer ${token}` }), ...(body && { "content-type": "application/json" }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => {
    throw new Error("The service did not answer. Check that it is running, and try again.");
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const error = new Error(reply?.detail ?? `The service answered ${response.status}, and not with JSON.`);
  throw Object.assign(error, { status: response.status });
}

/** Keeps one request in flight, so that an older reply is never drawn over a newer one. */
export class Latest {
  #flight = null;
  #isBehind = false;

  /** `ask` takes an abort signal. Its result goes to `draw`, or its error to `fail`. */
  constructor(ask, draw, fail) {
    Object.assign(this, { ask, draw, fail });
  }

  /** Gives up the request in flight, and asks anew. */
  async restart() {
    this.#flight?.abort();
    const flight = (this.#flight = new AbortController());
    this.#isBehind = false;
    const show = await this.ask(flight.signal).then(
      (reply) => () => this.draw(reply),
      (error) => () => this.fail(error),
    );
    if (flight.signal.aborted) return;
    this.#flight = null;
    show();
    if (this.#isBehind) this.restart();
  }

  /** Asks once the request in flight is drawn, so that a drag shows steady progress and queues nothing. */
  follow() {
    if (this.#flight) this.#isBehind = true;
    else this.restart();
  }
}

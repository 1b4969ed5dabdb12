// What a key may do with a run, besides reading it.

export const isBackend = (me) => ["operator", "service"].includes(me.role);

export const hasPrompts = (run, me) => isBackend(me) && Boolean(run.entity);

/** A planned agent's run has a session, and a private one no title. Neither can be replayed. */
export const canReplay = (run, me) => hasPrompts(run, me) && !run.session && run.title != null;

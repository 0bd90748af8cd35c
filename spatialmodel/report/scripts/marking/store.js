// The marks as the page last heard of them. Every change goes through here, one after another.

import * as local from "report/marking/local.js";
import * as served from "report/marking/served.js";
import { page } from "report/page.js";
import { state, update } from "report/state.js";

const POLL_MILLISECONDS = 700;

/** Whether there is a server, and so a model. */
export const isLive = page.marking.file !== null;
const keeper = isLive ? served : local;

/** What the keeper last said. `isLost` once a server has gone. */
export let marks = { revision: -1, classes: [] };

export const colourOf = (code) => page.marking.colours[code % page.marking.colours.length];
export const hasTwoClasses = () => marks.classes.filter(({ count }) => count).length > 1;
export const hasModel = () => Boolean(marks.isReady) && hasTwoClasses();
export const canEdit = () => state.marking && !marks.isLost && !marks.unread && !marks.finishing;
export const marksOn = keeper.marksOn;

function hear(news) {
  if (marks.edition && news.edition !== marks.edition) {
    // The marks have become the results.
    update({ marking: false, layer: "domains", focus: null, camera: null });
    return location.reload();
  }
  const before = marks;
  if (JSON.stringify(news) === JSON.stringify(before)) return;
  marks = news;
  const hasMoved = news.revision !== before.revision || news.isReady !== before.isReady;
  update({ status: true, ...(hasMoved && { marks: news.revision }) });
}

let queue = Promise.resolve();

/** Resolves to whether it worked. If not, the reader is told why. */
function inTurn(act) {
  queue = queue.then(act).then(
    (news) => {
      hear(news);
      return true;
    },
    (error) => {
      fail(error);
      return false;
    },
  );
  return queue;
}

export function fail(error) {
  if (error instanceof served.Unreachable) hear({ ...marks, isLost: true });
  else update({ message: error.message });
}

export function edit(change) {
  if (state.message) update({ message: "" });
  return inTurn(() => keeper.edit(change));
}

export const finish = () => inTurn(served.finish);

export const refresh = () => inTurn(() => keeper.status(state.marking));

/** Follow other tabs, and the server's long tasks. */
export async function keepListening() {
  // A tab that only shows the report must still learn that another has finished.
  if ((state.marking || (isLive && !marks.isLost)) && !document.hidden) await refresh();
  setTimeout(keepListening, POLL_MILLISECONDS * (state.marking && !marks.isLost ? 1 : 4));
}

// The frame around the pages, and which page an address shows.

/** @import { Child } from "./dom.js" */
/** @import { Route } from "./types.js" */
import { current, href } from "./address.js";
import { isSignedIn, signOut } from "./api.js";
import { approvalsPage, fetchJobs, waitingCount } from "./approvals.js";
import { cataloguePage } from "./catalogue.js";
import { chartsPage } from "./charts.js";
import { fill, h } from "./dom.js";
import { listenToKeys, showHelp } from "./keyboard.js";
import { poll } from "./live.js";
import { empty, failure, heading } from "./parts.js";
import { rolloutsPage } from "./rollouts.js";
import { searchPage } from "./search.js";
import { showSignIn } from "./sign-in.js";
import { skillPage } from "./skill.js";
import { tracePage } from "./trace.js";
import { tracesPage } from "./traces.js";

/** @typedef {(route: Route) => Promise<Child>} View */

/** @type {{name: string, title: string, key: string, all: View, one?: View}[]} */
const PAGES = [
  { name: "skills", title: "Skills", key: "s", all: cataloguePage, one: skillPage },
  { name: "search", title: "Search", key: "f", all: searchPage },
  { name: "approvals", title: "Approvals", key: "a", all: approvalsPage },
  { name: "traces", title: "Traces", key: "t", all: tracesPage, one: tracePage },
  { name: "charts", title: "Charts", key: "c", all: chartsPage },
  { name: "rollouts", title: "Rollouts", key: "r", all: rolloutsPage },
];

const main = h("main", { tabindex: -1 });
const links = PAGES.map(({ name, title }) =>
  h("a", { href: href(name) }, title, name === "approvals" && waitingCount),
);
let visit = new AbortController();

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const { page: name, argument, query } = current();
  const page = name ? PAGES.find((each) => each.name === name) : PAGES[0];
  links.forEach((link, index) => (link.ariaCurrent = PAGES[index] === page ? "page" : null));
  document.title = [argument, page?.title, "Skillcell"].filter(Boolean).join(" · ");

  // The old page stays in sight until the new one is ready, but takes no input.
  main.inert = true;
  const view = (argument && page?.one) || page?.all;
  const content = view
    ? await view({ argument, query, signal }).catch((error) => [heading(page?.title), failure(error)])
    : empty("There is no such page.");
  if (signal.aborted) return;
  main.inert = false;
  fill(main, content);
  scrollTo(0, 0);
  const first = main.querySelector("[data-first]");
  (first instanceof HTMLElement ? first : main).focus({ preventScroll: true });
}

/** This only decorates the bar. A page's own requests say what is wrong. */
const countWaiting = () => fetchJobs().catch(() => {});

function start() {
  const bar = h(
    "header",
    "bar",
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h("span", "brand", h("img", { src: "console/icon.svg", alt: "" }), "Skillcell"),
    h("nav", "", links),
    h("button", { class: "quiet", onclick: () => showHelp(PAGES) }, "Shortcuts", h("kbd", "", "?")),
    h("button", { class: "quiet", onclick: signOut }, "Sign out"),
  );
  fill(document.body, bar, main);
  addEventListener("hashchange", show);
  listenToKeys(PAGES);
  show();

  countWaiting();
  poll(5000, new AbortController().signal, async () => current().page === "approvals" || countWaiting());
}

if (isSignedIn()) start();
else showSignIn(start);

// Signing in, the navigation, and which page an address means.

import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { render } from "../vendor/preact.js";
import { isSignedIn, session, signIn, signOut } from "./api.js";
import { LimitsPage } from "./limits.js";
import { useAction } from "./loading.js";
import { MessagesPage } from "./messages.js";
import { OverviewPage } from "./overview.js";
import { StoryPage } from "./story.js";
import { TenantPage } from "./tenant.js";
import { TenantsPage } from "./tenants.js";
import { button, failure, html, submitted } from "./ui.js";

const SECTIONS = [
  { path: "overview", title: "Overview", list: OverviewPage },
  { path: "limits", title: "Limits", list: LimitsPage },
  { path: "messages", title: "Messages", list: MessagesPage, one: StoryPage },
  { path: "tenants", title: "Tenants", list: TenantsPage, one: TenantPage },
];

const brand = () => html`<span class="brand"><img src="console/icon.svg" alt="" />iosor</span>`;

function SignIn() {
  const { error, run } = useAction();
  const submit = (/** @type {SubmitEvent} */ event) => {
    const { token } = submitted(event);
    run(() => signIn(token));
  };
  return html`<main class="sign-in">
    <form class="card" onSubmit=${submit}>
      <h1>${brand()}</h1>
      <label>Admin token <input name="token" type="password" required autofocus /></label>
      <small>
        It is <code>admin.token</code> in the settings, or in the file <code>admin-token</code> in
        the data folder. Only this tab keeps it.
      </small>
      ${failure(error)}
      <button class="primary">Sign in</button>
    </form>
  </main>`;
}

function Console() {
  const [visit, setVisit] = useState(0);
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  const [place, search] = location.hash.split("?");
  const [, path, id] = place.split("/");
  const section = SECTIONS.find((section) => section.path === path) ?? SECTIONS[0];
  useEffect(() => {
    const changed = () => setVisit((visit) => visit + 1);
    addEventListener("hashchange", changed);
    session.addEventListener("change", changed);
  }, []);
  useEffect(() => {
    document.title = `${section.title} · iosor`;
    scrollTo(0, 0);
    /** @type {HTMLElement | null | undefined} */
    const searchBox = main.current?.querySelector("input[type=search]");
    (searchBox ?? main.current)?.focus({ preventScroll: true });
  }, [visit]);
  if (!isSignedIn()) return html`<${SignIn} />`;

  const tab = (/** @type {{path: string, title: string}} */ { path, title }) =>
    html`<a href="#/${path}" aria-current=${path === section.path && "page"}>${title}</a>`;
  const query = Object.fromEntries(new URLSearchParams(search));
  return html`<header class="top">
      ${brand()}
      <nav aria-label="Sections">${SECTIONS.map(tab)}</nav>
      ${button("Sign out", signOut)}
    </header>
    <main ref=${main} tabindex="-1">
      <${(id && section.one) || section.list} key=${visit} id=${id} query=${query} />
    </main>`;
}

render(html`<${Console} />`, /** @type {HTMLElement} */ (document.getElementById("console")));

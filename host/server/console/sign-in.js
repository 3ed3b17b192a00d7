// Asks for the admin token.

import { Refusal, signIn } from "./api.js";
import { fill, form, h } from "./dom.js";
import { failure } from "./parts.js";

/** @param {() => void} signedIn */
export function showSignIn(signedIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  const notice = h("div", "slot");
  const submit = () =>
    signIn(token.value.trim()).then(signedIn, (error) => {
      const isUnknown = error instanceof Refusal && error.status === 401;
      fill(notice, failure(isUnknown ? "This daemon does not know that token." : error));
      token.select();
    });
  const where = [
    ["It is ", h("code", "", "SKILLCELL_ADMIN_TOKEN"), ", or in the file ", h("code", "", "admin_token")],
    " that the daemon names as it starts. Only this tab keeps it.",
  ];
  const card = form(
    "card stack",
    submit,
    h("h1", "brand", h("img", { src: "console/icon.svg", alt: "" }), "Skillcell"),
    h("label", "field", h("span", "label", "Admin token"), token),
    notice,
    h("button", "primary", "Sign in"),
    h("p", "muted small", where),
  );
  fill(document.body, h("main", "sign-in", card));
  token.focus();
}

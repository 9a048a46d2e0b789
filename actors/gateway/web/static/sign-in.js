import { signIn } from "./api.js";
import { h } from "./dom.js";

/** The field is for a phone's home-screen app, which shares nothing with the browser that opens links. */
export function signInPage(problem) {
  const field = h("input", { "aria-label": "Sign-in link", placeholder: "Paste the link", required: true, autocomplete: "off" });
  const said = h("p.problem", { role: "alert" }, problem);
  function onsubmit(event) {
    event.preventDefault();
    signIn(field.value.trim().split("code=").pop()).then(() => location.reload(), (error) => (said.textContent = error.message));
  }
  return h(
    "main.sign-in",
    h("img", { src: "/static/icon.svg", alt: "", width: 56, height: 56 }),
    h("h1", "Sign in to Fleetlog"),
    h("p", "On the server, run ", h("code", "fleetlog web"), " and open the link that it prints. Each link works once."),
    h("form.row", { onsubmit }, field, h("button.primary", "Sign in")),
    said,
  );
}

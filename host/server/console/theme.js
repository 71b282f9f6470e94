// Light or dark: the system's choice, until the user makes one.

const THEME_KEY = "billet-theme";

/** @param {HTMLElement} button Names the other theme, and switches to it. */
export function startThemeSwitch(button) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");

  function isDark() {
    const chosen = localStorage.getItem(THEME_KEY);
    return chosen ? chosen === "dark" : prefersDark.matches;
  }

  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light" : "Dark";
  }

  button.addEventListener("click", () => {
    localStorage.setItem(THEME_KEY, isDark() ? "light" : "dark");
    apply();
  });
  prefersDark.addEventListener("change", apply);
  apply();
}

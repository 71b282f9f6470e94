import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "**/billet-sdk/"] },
  js.configs.recommended,
  { languageOptions: { globals: { console: "readonly", URL: "readonly" } } },
  {
    files: ["host/server/console/*.js", "tests/console/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: "error", "no-nested-ternary": "error", "no-unused-expressions": "error" },
  },
  { files: ["tests/console/*.js"], languageOptions: { globals: globals.node } },
];

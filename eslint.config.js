import js from "@eslint/js";

export default [
  { ignores: ["target/", "**/billet-sdk/"] },
  js.configs.recommended,
  { languageOptions: { globals: { console: "readonly", URL: "readonly" } } },
];

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "max-lines-per-function": ["error", 70],
      "no-restricted-properties": ["error", { property: "innerHTML", message: "Text stays text." }],
      "prefer-const": "error",
    },
  },
];

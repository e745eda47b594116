import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "crates/backturn/src/web/page/vendor/"] },
  js.configs.recommended,
  { ignores: ["crates/backturn/src/web/**"], languageOptions: { globals: globals.node } },
  { files: ["crates/backturn/src/web/**"], languageOptions: { globals: globals.browser } },
];

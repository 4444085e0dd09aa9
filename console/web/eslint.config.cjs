// For scripts/lint-web. This is CommonJS so that NODE_PATH finds the packages, which are outside the repository.

module.exports = [
  require("@eslint/js").configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
      // The type checker knows the browser's names, and finds those that are undefined.
      "no-undef": "off",
    },
  },
];

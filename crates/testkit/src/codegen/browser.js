// Logs a line for each of `shaders`, with its errors.
const device = navigator.gpu?.requestAdapter().then((adapter) => adapter.requestDevice());
for (const code of shaders) {
  let errors;
  try {
    const { messages } = await (await device).createShaderModule({ code }).getCompilationInfo();
    errors = messages.filter(({ type }) => type === "error").map(({ message }) => message);
  } catch (error) {
    errors = [`WebGPU failed: ${error}`];
  }
  console.log(`verdict<${errors.join("; ").replaceAll("\n", " ")}>end`);
}

// Only the browser knows the service's address with a proxy's prefix.
const service = new URL(".", location).href;
for (const address of document.querySelectorAll(".address")) address.textContent = service;

fetch("openapi.json")
  .then((answer) => answer.json())
  .then((spec) =>
    SwaggerUIBundle({
      dom_id: "#swagger",
      spec: { ...spec, servers: [{ url: service.slice(0, -1) }] },
      deepLinking: true,
      validatorUrl: null, // by default it sends the document's address to swagger.io
    }),
  );

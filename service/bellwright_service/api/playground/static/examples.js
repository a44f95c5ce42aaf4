// The editor's examples: the factored requests of the OpenAPI document, and the presets that have formulas.
import { isObject } from "./values.js";

const listDomains = (model) => Object.values({ ...model.variables, ...model.decisions }).filter(isObject);

const FEATURES = {
  vectors: (model) => listDomains(model).some((domain) => "size" in domain),
  grid: (model) => listDomains(model).some((domain) => "count" in domain),
  stage: (model) => /\bstage\b/.test(JSON.stringify(model)),
  events: (model) => Boolean(model.events),
};

/** Returns [{name, label, description, request}]. A label lists the features that the example shows. */
export function listExamples(presets, openApiDocument) {
  const { examples } = openApiDocument.paths["/solve"].post.requestBody.content["application/json"];
  const candidates = [
    ...presets.map(({ name, description, defaults, formulas }) => ({
      name,
      description,
      request: { ...defaults, model: formulas },
    })),
    ...Object.entries(examples).map(([name, { summary, value }]) => ({ name, description: summary, request: value })),
  ];
  return candidates
    .filter(({ request }) => request.model?.variables)
    .map((example) => {
      const features = Object.keys(FEATURES).filter((feature) => FEATURES[feature](example.request.model));
      return { ...example, label: example.name + (features.length ? ` (${features.join(", ")})` : "") };
    });
}

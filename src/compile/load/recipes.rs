//! Resolves a recipe's `extends`.

use super::project::{Loaded, Project};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::Span;
use crate::language::Recipe;

const MAX_LEVELS: usize = 30;

impl Project {
    /// Returns the recipe `name` after all its base recipes, each listed once. `place` is where `name` is written.
    pub fn lineage(&self, name: &str, place: &Span) -> Result<Vec<&Loaded<Recipe>>> {
        let mut lineage = Vec::new();
        self.add_recipe(name, place, &[], &mut lineage)?;
        Ok(lineage)
    }

    /// `above` is the chain of recipes that led to this one.
    fn add_recipe<'a>(
        &'a self,
        name: &str,
        place: &Span,
        above: &[&str],
        lineage: &mut Vec<&'a Loaded<Recipe>>,
    ) -> Result<()> {
        let Some(recipe) = self.recipes.get(name) else {
            return Diagnostic::unknown("recipe", name, self.recipes.keys()).at(place).into();
        };
        let path = [above, &[name]].concat();
        if let Some(start) = above.iter().position(|each| *each == name) {
            return Diagnostic::error(format!("the recipe `{name}` extends itself: {}", path[start..].join(" -> ")))
                .at(place)
                .hint("remove one `extends` entry; to extend a catalog recipe, give your recipe a different name")
                .into();
        }
        if path.len() > MAX_LEVELS {
            let error = Diagnostic::error(format!("recipes extend one another past the limit of {MAX_LEVELS} levels"));
            return error.at(place).hint("shorten the chain by listing several recipes under one `extends`").into();
        }
        if lineage.iter().any(|earlier| earlier.name == name) {
            return Ok(());
        }
        for (base, written) in recipe.extends.iter().zip(recipe.node.items_of("extends")) {
            self.add_recipe(base, &written.span, &path, lineage)?;
        }
        lineage.push(recipe);
        Ok(())
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    fn recipe(name: &str, extends: &str, values: &str) -> String {
        format!("kind: Recipe, name: {name}, extends: {extends}, components: {{w: {{values: {{{values}}}}}}}")
    }

    fn project() -> Sandbox {
        Sandbox::new().document("kind: Component, name: w, manifests: []").cluster("recipe: top")
    }

    #[test]
    fn a_recipe_overrides_its_bases_and_a_shared_base_counts_once() {
        let project = project()
            .document(&recipe("base", "[]", "a: base, b: base, c: base, d: base"))
            .document(&recipe("left", "base", "b: left, c: left, d: left"))
            .document(&recipe("right", "[base]", "c: right, d: right"))
            .document(&recipe("top", "[left, right]", "d: top"));
        assert_eq!(project.plan().values_of("w"), json!({"a": "base", "b": "left", "c": "right", "d": "top"}));
    }

    #[test]
    fn an_overlay_for_a_recipe_applies_to_those_that_extend_it() {
        let project = project().document(&recipe("base", "[]", "")).document(&recipe("top", "[base]", ""));
        let project = project.document("kind: Overlay, match: {recipe: base}, components: {w: {values: {a: 1}}}");
        assert_eq!(project.plan().values_of("w")["a"], 1);
        let project = project.document("kind: Overlay, match: {recipe: top}, components: {w: {values: {a: 2}}}");
        assert_eq!(project.plan().values_of("w")["a"], 2);
    }

    #[test]
    fn an_overlay_may_tune_what_only_another_recipe_defines() {
        let project = project().file("recipes/x.yaml", CONFIG_MAP).document(&recipe("top", "[]", ""));
        let project = project.document("kind: Recipe, name: add-ons, components: {x: {manifests: [x.yaml]}}");
        let project = project.document("kind: Overlay, components: {x: {ifPresent: true, values: {a: 1}}}");
        assert!(!project.plan().has("ConfigMap/settings"));
    }

    #[test]
    fn an_unknown_base_and_a_cycle_are_refused() {
        project().document(&recipe("top", "[trainig]", "")).assert_refused(&["did you mean `training`?"]);
        let cycle = project().document(&recipe("top", "[low]", "")).document(&recipe("low", "[top]", ""));
        cycle.assert_refused(&["top -> low -> top"]);
    }
}

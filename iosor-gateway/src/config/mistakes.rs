//! Gathers mistakes, each with the line or the environment variable that made it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use toml::de::DeTable;

use super::overlay;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Line(usize),
    Variable(String),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

#[derive(Default)]
pub struct Mistakes {
    /// By dotted key, also of tables.
    places: BTreeMap<String, Place>,
    /// Keys that were taken out, whose absence is no second mistake.
    refused: BTreeSet<String>,
    found: Vec<(Option<Place>, String)>,
}

impl Mistakes {
    /// Fails with the first syntax error of each line. None quotes its line, which may hold a secret.
    pub fn in_valid_toml(text: &str, variables: &[(String, String)]) -> Result<Self, Vec<String>> {
        let breaks: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let index_of = |offset| breaks.partition_point(|end| *end < offset);
        let line_of = |offset| Place::Line(index_of(offset) + 1);
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut mistakes = Self::default();
        if !errors.is_empty() {
            let lines: Vec<_> = text.split('\n').collect();
            for error in errors {
                let place = error.span().map(|span| line_of(span.start));
                let line = error.span().map(|span| lines[index_of(span.start)]);
                let cause = match line.is_some_and(|line| line.contains('\u{a0}')) {
                    true => "it has a no-break space: type an ordinary one",
                    false => error.message(),
                };
                mistakes.found.push((place, format!("this is not TOML: {cause}")));
            }
            mistakes.found.sort_by(|a, b| a.0.cmp(&b.0));
            mistakes.found.dedup_by(|a, b| a.0 == b.0);
            return Err(mistakes.in_order());
        }
        mistakes.note_lines(table.get_ref(), "", &line_of);
        for (name, _) in variables {
            let Some(key) = overlay::key_of(name) else { continue };
            let place = Place::Variable(name.clone());
            for (dot, _) in key.match_indices('.') {
                mistakes.places.entry(key[..dot].into()).or_insert_with(|| place.clone());
            }
            mistakes.places.insert(key, place);
        }
        Ok(mistakes)
    }

    fn note_lines(&mut self, table: &DeTable<'_>, prefix: &str, line_of: &dyn Fn(usize) -> Place) {
        for (name, value) in table {
            let key = format!("{prefix}{}", name.get_ref());
            if let Some(inner) = value.get_ref().as_table() {
                self.note_lines(inner, &format!("{key}."), line_of);
            }
            self.places.insert(key, line_of(name.span().start));
        }
    }

    fn place_of(&self, key: &str) -> Option<&Place> {
        self.places.get(key).or_else(|| self.places.get(&format!("{key}_file")))
    }

    pub fn at(&mut self, key: &str, mistake: impl fmt::Display) {
        self.refused.insert(key.trim_end_matches("_file").into());
        self.found.push((self.place_of(key).cloned(), format!("{key}: {mistake}")));
    }

    /// Places each at the first key that it names and that is set, or else at its section.
    pub fn in_section(&mut self, section: &str, mistakes: Vec<String>) {
        for mistake in mistakes {
            let words = mistake.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
            let mut keys = words.map(|word| {
                format!("{section}.{}", word.strip_prefix(&format!("{section}.")).unwrap_or(word))
            });
            let key =
                keys.find(|key| self.place_of(key).is_some()).unwrap_or_else(|| section.into());
            if self.refused.contains(&key) {
                continue;
            }
            let place = self.place_of(&key).cloned();
            self.found.push(match mistake.starts_with(section) {
                true => (place, mistake),
                false => (place, format!("[{section}] {mistake}")),
            });
        }
    }

    pub fn in_order(mut self) -> Vec<String> {
        self.found.sort();
        let spell = |(place, mistake): (Option<Place>, String)| match place {
            Some(place) => format!("{place}: {mistake}"),
            None => mistake,
        };
        self.found.into_iter().map(spell).collect()
    }
}

use crate::{Table, Value};

/// The values of a row's key columns. Keys compare by their exact bytes, never by a store's collation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn new<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut bytes = Vec::new();
        values.into_iter().for_each(|value| value.encode(&mut bytes));
        Key(bytes)
    }

    /// From values encoded by [`Value::encode`].
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Key(bytes.to_vec())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let mut rest = self.as_bytes();
        std::iter::from_fn(move || Value::decode(&mut rest))
    }

    /// For messages: `fid 7`, or `district "A", code 12`.
    pub fn describe(&self, table: &Table) -> String {
        let parts: Vec<String> =
            table.key_names().zip(self.values()).map(|(name, value)| format!("{name} {}", value.to_json())).collect();
        parts.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn look_alike_keys_stay_apart_and_decode_to_what_they_were() {
        let keys = [
            vec![Value::Null],
            vec![Value::text("")],
            vec![Value::Blob(b"")],
            vec![Value::Int(1)],
            vec![Value::Real(1.0)],
            vec![Value::text("1")],
            vec![Value::text("ab"), Value::text("c")],
            vec![Value::text("a"), Value::text("bc")],
        ];
        for (index, values) in keys.iter().enumerate() {
            let key = Key::new(values.clone());
            assert_eq!(&key.values().collect::<Vec<_>>(), values);
            assert!(keys[..index].iter().all(|other| Key::new(other.clone()) != key));
        }
    }

    #[test]
    fn integer_keys_sort_as_numbers() {
        let keys = [i64::MIN, -1, 0, 99, 100, i64::MAX].map(|number| Key::new([Value::Int(number)]));
        assert!(keys.is_sorted());
    }
}

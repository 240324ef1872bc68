//! Turns a value of the test's into JSON, without losing what `serde_json` would.
//!
//! That writes NaN, both infinities and `Some(None)` as `null`, so that they would match each other's
//! snapshots. It keeps only the last value of a repeated key, and follows any depth until the stack
//! overflows.

use serde_core::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 256;

pub fn to_value(value: &impl Serialize) -> serde_json::Result<Value> {
    nested(value, 0)
}

fn nested<T: Serialize + ?Sized>(value: &T, depth: usize) -> serde_json::Result<Value> {
    serde_json::to_value(Nested(value, depth))
}

fn reads_like_none(value: &Value) -> bool {
    let only = value.as_object().filter(|fields| fields.len() == 1);
    value.is_null() || only.and_then(|fields| fields.get("Some")).is_some_and(reads_like_none)
}

/// A map in which a key's second value is under `key#2`.
struct Fields<S> {
    outer: Nested<S>,
    fields: Map<String, Value>,
    key: String,
}

impl<S: Serializer> ser::SerializeMap for Fields<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        self.key = match nested(key, self.outer.1 + 1).map_err(S::Error::custom)? {
            Value::String(key) => key,
            key @ (Value::Number(_) | Value::Bool(_)) => key.to_string(),
            _ => return Err(S::Error::custom("key must be a string")),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        let value = nested(value, self.outer.1 + 1).map_err(S::Error::custom)?;
        let (mut key, mut number) = (self.key.clone(), 1);
        while self.fields.contains_key(&key) {
            number += 1;
            key = format!("{}#{number}", self.key);
        }
        self.fields.insert(key, value);
        Ok(())
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.fields.serialize(self.outer.0)
    }
}

/// A value, a serializer or one of its parts, with how deep it is.
struct Nested<T>(T, usize);

impl<T: Serialize + ?Sized> Serialize for Nested<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.1 > MAX_DEPTH {
            return Err(S::Error::custom(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.0.serialize(Nested(serializer, self.1))
    }
}

macro_rules! plain {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        fn $method(self, $($name: $kind),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident($kind:ty);)*) => {$(
        fn $method(self, number: $kind) -> Result<S::Ok, S::Error> {
            if number.is_finite() { self.0.$method(number) } else { self.0.collect_str(&number) }
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($name:ident: $kind:ty),*) + $deeper:literal;)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $kind,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Nested(value, self.1 + $deeper))
        }
    )*};
}

macro_rules! compounds {
    ($($part:ident: $method:ident($($name:ident: $kind:ty),*);)*) => {$(
        type $part = Nested<S::$part>;

        fn $method(self, $($name: $kind),*) -> Result<Self::$part, S::Error> {
            Ok(Nested(self.0.$method($($name),*)?, self.1 + 1))
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Nested<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    plain! {
        serialize_bool(it: bool); serialize_char(it: char); serialize_str(it: &str); serialize_bytes(it: &[u8]);
        serialize_i8(it: i8); serialize_i16(it: i16); serialize_i32(it: i32); serialize_i64(it: i64);
        serialize_u8(it: u8); serialize_u16(it: u16); serialize_u32(it: u32); serialize_u64(it: u64);
        serialize_i128(it: i128); serialize_u128(it: u128);
        serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    floats! { serialize_f32(f32); serialize_f64(f64); }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        let value = nested(value, self.1).map_err(S::Error::custom)?;
        if reads_like_none(&value) { json!({ "Some": value }) } else { value }.serialize(self.0)
    }

    type SerializeMap = Fields<S>;

    fn serialize_map(self, _: Option<usize>) -> Result<Fields<S>, S::Error> {
        Ok(Fields { outer: self, fields: Map::new(), key: String::new() })
    }

    wrappers! {
        serialize_newtype_struct(name: Name) + 0;
        serialize_newtype_variant(name: Name, index: u32, variant: Name) + 1;
    }

    compounds! {
        SerializeSeq: serialize_seq(length: Option<usize>);
        SerializeTuple: serialize_tuple(length: usize);
        SerializeTupleStruct: serialize_tuple_struct(name: Name, length: usize);
        SerializeTupleVariant: serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize);
        SerializeStruct: serialize_struct(name: Name, length: usize);
        SerializeStructVariant: serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize);
    }
}

macro_rules! parts {
    ($($part:ident: $($method:ident($($key:ident)?)),+;)*) => {$(
        impl<S: ser::$part> ser::$part for Nested<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &Nested(value, self.1))
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeStruct: serialize_field(key);
    SerializeStructVariant: serialize_field(key);
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Pairs([(u8, &'static str); 2]);

    impl Serialize for Pairs {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0)
        }
    }

    #[test]
    fn a_repeated_key_keeps_each_value() {
        assert_eq!(
            to_value(&Pairs([(1, "a"), (1, "b")])).unwrap(),
            json!({ "1": "a", "1#2": "b" })
        );
    }
}

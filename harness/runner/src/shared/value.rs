//! A set-up's value as JSON text, or an error if that would not read back as the same value.

use serde::Serialize;
use serde::ser::{self, Error as _};
use serde_json::{Error, Result};

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    value.serialize(Check)?;
    serde_json::to_string(value)
}

/// Refuses what JSON would write as a `null` that means something else. Its result is whether the
/// value is written as `null`.
struct Check;

macro_rules! leaves {
    ($is_null:literal: $($method:ident($($type:ty),*)),*) => {$(
        fn $method(self, $(_: $type),*) -> Result<bool> {
            Ok($is_null)
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($type:ty),*) -> $kind:ident),*) => {$(
        type $kind = Self;

        fn $method(self, $(_: $type),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for Check {
    type Ok = bool;
    type Error = Error;

    leaves!(true: serialize_none(), serialize_unit(), serialize_unit_struct(Name));
    leaves!(false: serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128),
        serialize_unit_variant(Name, u32, Name));
    containers!(serialize_seq(Option<usize>) -> SerializeSeq, serialize_map(Option<usize>) -> SerializeMap,
        serialize_tuple(usize) -> SerializeTuple, serialize_struct(Name, usize) -> SerializeStruct,
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct,
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant,
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant);

    fn serialize_f32(self, number: f32) -> Result<bool> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<bool> {
        match number.is_finite() {
            true => Ok(false),
            false => Err(Error::custom(format_args!("JSON has no number for {number}"))),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool> {
        match value.serialize(self)? {
            true => Err(Error::custom(
                "a `Some` of nothing, such as `Some(None)`, would arrive as `None`",
            )),
            false => Ok(false),
        }
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<bool> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<bool> {
        value.serialize(self).map(|_| false)
    }
}

macro_rules! members {
    ($($kind:ident: $($method:ident($($key:ty)?)),+;)*) => {$(
        impl ser::$kind for Check {
            type Ok = bool;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<()> {
                value.serialize(Check).map(drop)
            })+

            fn end(self) -> Result<bool> {
                Ok(false)
            }
        }
    )*};
}

members! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}

//! How serde writes and reads an [`Error`] and its parts. Deriving that would have every user
//! compile serde's macros.

use serde_core::de::Error as _;
use serde_core::ser::SerializeStruct;
use serde_core::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Error, ErrorData, ErrorKind, Verdict};

macro_rules! by_name {
    ($name:ident { $($variant:ident = $text:literal),+ $(,)? }) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(match self { $(Self::$variant => $text),+ })
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match &*String::deserialize(deserializer)? {
                    $($text => Ok(Self::$variant),)+
                    other => Err(D::Error::unknown_variant(other, &[$($text),+])),
                }
            }
        }
    };
}

by_name!(Verdict { Held = "held", Violated = "violated", Unproven = "unproven" });

by_name!(ErrorKind {
    NoSuchProgram = "NoSuchProgram",
    Exited = "Exited",
    TimedOut = "TimedOut",
    NoSuchProcess = "NoSuchProcess",
    Ambiguous = "Ambiguous",
    NoSuchSession = "NoSuchSession",
    Refused = "Refused",
    Other = "Other",
});

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ErrorData { kind, time, verdict, place, message, notes, .. } = &*self.0;
        let mut fields = serializer.serialize_struct("Error", 6)?;
        fields.serialize_field("kind", kind)?;
        fields.serialize_field("time", time)?;
        fields.serialize_field("verdict", verdict)?;
        fields.serialize_field("place", place)?;
        fields.serialize_field("message", message)?;
        fields.serialize_field("notes", notes)?;
        fields.end()
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Value::deserialize(deserializer)?;
        let read = || {
            serde_json::Result::Ok(Self(Box::new(ErrorData {
                process: 0,
                is_aside: false,
                kind: Deserialize::deserialize(&fields["kind"])?,
                time: Deserialize::deserialize(&fields["time"])?,
                verdict: Deserialize::deserialize(&fields["verdict"])?,
                place: Deserialize::deserialize(&fields["place"])?,
                message: Deserialize::deserialize(&fields["message"])?,
                notes: Deserialize::deserialize(&fields["notes"])?,
                reading: Default::default(),
            })))
        };
        read().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_read_back_from_json() {
        let error = Error::timed_out("late").note("help", "hurry").at_place("a.rs:1".into());
        let json = serde_json::to_value(&error).unwrap();
        assert_eq!((&json["kind"], &json["message"]), (&"TimedOut".into(), &"late".into()));

        let read = Error::deserialize(&json).unwrap();

        assert_eq!((read.to_string(), read.verdict()), (error.to_string(), error.verdict()));
        assert!(Error::deserialize(&Value::Null).is_err());
    }
}

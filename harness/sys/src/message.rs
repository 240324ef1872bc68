//! The form in which values pass between our processes.
//!
//! They all run one binary, so a value is only its fields in order, with no names and no version.
//! Unlike serde's derived code, that is quick to compile, and quick to run unoptimised.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// The most that a frame may hold.
pub(crate) const MAX_FRAME: usize = 256 << 20;

/// A value that another process can be sent. Implement it with [`message!`](crate::message!).
pub trait Message {
    fn put(&self, bytes: &mut Vec<u8>);

    /// Takes one from the start of `bytes`; `None` if they are cut short or garbled.
    fn take(bytes: &mut &[u8]) -> Option<Self>
    where
        Self: Sized;
}

/// Implements [`Message`] for a struct or an enum, given the names of all its fields or variants.
/// It does not compile if one is missing.
///
/// `message!(Point { x, y })`, or `message! { enum Shape { Empty, Circle(radius), Box { from, to } } }`.
#[macro_export]
macro_rules! message {
    (enum $name:ident {$(
        $(#[$condition:meta])* $variant:ident $(($($item:ident),+))? $({ $($field:ident),+ })?
    ),+ $(,)?}) => {
        const _: () = {
            enum Tag { $($variant),+ }

            #[doc(hidden)]
            impl $crate::Message for $name {
                fn put(&self, bytes: &mut Vec<u8>) {
                    match self {$(
                        $(#[$condition])*
                        Self::$variant $(($($item),+))? $({ $($field),+ })? => {
                            bytes.push(Tag::$variant as u8);
                            $($($crate::Message::put($item, bytes);)+)?
                            $($($crate::Message::put($field, bytes);)+)?
                        }
                    )+}
                }

                fn take(bytes: &mut &[u8]) -> Option<Self> {
                    let tag = <u8 as $crate::Message>::take(bytes)?;
                    $(
                        if tag == Tag::$variant as u8 {
                            $(#[$condition])*
                            {
                                $($($crate::message!(@take $item, bytes);)+)?
                                $($($crate::message!(@take $field, bytes);)+)?
                                return Some(Self::$variant $(($($item),+))? $({ $($field),+ })?);
                            }
                        }
                    )+
                    None
                }
            }
        };
    };
    ($name:ident { $($(#[$condition:meta])* $field:ident),+ $(,)? }) => {
        #[doc(hidden)]
        impl $crate::Message for $name {
            fn put(&self, bytes: &mut Vec<u8>) {
                $($(#[$condition])* $crate::Message::put(&self.$field, bytes);)+
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                $($(#[$condition])* $crate::message!(@take $field, bytes);)+
                Some(Self { $($(#[$condition])* $field),+ })
            }
        }
    };
    // `?` would instantiate two functions for each type.
    (@take $field:ident, $bytes:ident) => {
        #[allow(clippy::question_mark)]
        let Some($field) = $crate::Message::take($bytes) else { return None };
    };
}

pub fn encode(message: &dyn Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.put(&mut bytes);
    bytes
}

/// The message that is all of `bytes`.
pub fn decode<T: Message>(mut bytes: &[u8]) -> Option<T> {
    let message = T::take(&mut bytes);
    if bytes.is_empty() { message } else { None }
}

/// `message` behind its length, so that a reader of a stream knows when it has all of it.
pub fn frame(message: &dyn Message) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(256);
    0u32.put(&mut frame);
    message.put(&mut frame);
    let length = frame.len() - size_of::<u32>();
    if length > MAX_FRAME {
        return Err(io::Error::other("the message is larger than 256 MiB"));
    }
    frame[..size_of::<u32>()].copy_from_slice(&(length as u32).to_ne_bytes());
    Ok(frame)
}

/// Takes the contents of the first [`frame`] from `bytes`, if all of it is there.
pub fn take_frame<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut rest = *bytes;
    let length = u32::take(&mut rest)?;
    let contents = take_bytes(&mut rest, length as usize)?;
    *bytes = rest;
    Some(contents)
}

fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    let (taken, rest) = bytes.split_at_checked(count)?;
    *bytes = rest;
    Some(taken)
}

fn put_slice(slice: &[u8], bytes: &mut Vec<u8>) {
    slice.len().put(bytes);
    bytes.extend_from_slice(slice);
}

fn take_slice<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::take(bytes)?;
    take_bytes(bytes, length)
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Message for $number {
            fn put(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_ne_bytes());
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let mut number = [0; size_of::<Self>()];
                number.copy_from_slice(take_bytes(bytes, size_of::<Self>())?);
                Some(Self::from_ne_bytes(number))
            }
        }
    )+};
}

numbers!(u8, u16, u32, u64, usize, i32, i64, isize, f64);

impl Message for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

impl Message for bool {
    fn put(&self, bytes: &mut Vec<u8>) {
        bytes.push(u8::from(*self));
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(u8::take(bytes)? != 0)
    }
}

impl Message for String {
    fn put(&self, bytes: &mut Vec<u8>) {
        put_slice(self.as_bytes(), bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        str::from_utf8(take_slice(bytes)?).ok().map(Self::from)
    }
}

/// For bytes in bulk, which a `Vec` would pass one by one.
impl Message for Arc<[u8]> {
    fn put(&self, bytes: &mut Vec<u8>) {
        put_slice(self, bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        take_slice(bytes).map(Self::from)
    }
}

impl Message for Duration {
    fn put(&self, bytes: &mut Vec<u8>) {
        (self.as_secs(), u64::from(self.subsec_nanos())).put(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (seconds, nanoseconds) = Message::take(bytes)?;
        Self::from_secs(seconds).checked_add(Self::from_nanos(nanoseconds))
    }
}

impl Message for SocketAddr {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.to_string().put(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        String::take(bytes)?.parse().ok()
    }
}

impl<T: Message> Message for Box<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        T::put(self, bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        message!(@take value, bytes);
        Some(Self::new(value))
    }
}

impl<T: Message> Message for Option<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.is_some().put(bytes);
        if let Some(value) = self {
            value.put(bytes);
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        if !bool::take(bytes)? {
            return Some(None);
        }
        message!(@take value, bytes);
        Some(Some(value))
    }
}

impl<T: Message> Message for Vec<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        self.len().put(bytes);
        for item in self {
            item.put(bytes);
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut items = Self::new();
        for _ in 0..usize::take(bytes)? {
            message!(@take item, bytes);
            items.push(item);
        }
        Some(items)
    }
}

impl<T: Message> Message for [T; 2] {
    fn put(&self, bytes: &mut Vec<u8>) {
        self[0].put(bytes);
        self[1].put(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some([T::take(bytes)?, T::take(bytes)?])
    }
}

macro_rules! tuple {
    ($($item:ident: $kind:ident),+) => {
        impl<$($kind: Message),+> Message for ($($kind),+) {
            fn put(&self, bytes: &mut Vec<u8>) {
                let ($($item),+) = self;
                $($item.put(bytes);)+
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                $(message!(@take $item, bytes);)+
                Some(($($item),+))
            }
        }
    };
}

tuple!(first: A, second: B);
tuple!(first: A, second: B, third: C);

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    enum Sample {
        Empty,
        Pair(Option<String>, Duration),
        Named { list: Vec<(i32, bool)> },
    }

    message!(enum Sample { Empty, #[cfg(false)] Absent(it), Pair(text, time), Named { list } });

    fn samples() -> Vec<Sample> {
        let named = Sample::Named { list: vec![(-1, true), (i32::MAX, false)] };
        vec![Sample::Empty, Sample::Pair(Some("é\0".into()), Duration::MAX), named]
    }

    #[test]
    fn only_the_whole_of_a_message_is_read() {
        let mut bytes = encode(&samples());
        assert_eq!(decode(&bytes), Some(samples()));
        for length in 0..bytes.len() {
            assert_eq!(decode::<Vec<Sample>>(&bytes[..length]), None);
        }
        bytes.push(0);
        assert_eq!(decode::<Vec<Sample>>(&bytes), None);
    }

    #[test]
    fn garbage_is_no_message() {
        assert_eq!(decode::<Sample>(&[1]), None);
        assert_eq!(decode::<Vec<Sample>>(&[0xff; 16]), None);
        assert_eq!(decode::<String>(&[0xff; 16]), None);
    }

    #[test]
    fn a_frame_is_left_until_all_of_it_is_there() {
        let whole = frame(&samples()).unwrap();
        let mut part = &whole[..whole.len() - 1];
        assert_eq!((take_frame(&mut part), part.len()), (None, whole.len() - 1));
        assert_eq!(take_frame(&mut &whole[..]).and_then(decode), Some(samples()));
    }
}

//! A fake HTTP service.

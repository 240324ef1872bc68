//! A scripted peer over stdio.

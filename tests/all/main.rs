//! Skillcell's one integration test binary.

mod agent;
mod cell;
mod cli;
mod components;
mod csv;
mod folders;
mod jobs;
mod manifests;
mod network;
mod pipeline;
mod standard;
mod support;

//! Skillcell's one integration test binary.

mod agent;
mod authoring;
mod cell;
mod cli;
mod components;
mod csv;
mod docs;
mod folders;
mod jobs;
mod live;
mod manifests;
mod mcp;
mod network;
mod pipeline;
mod python;
mod rest;
mod sdks;
mod standard;
mod support;

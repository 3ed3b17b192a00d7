//! Skillcell's one integration test binary.

mod agent;
mod authoring;
mod cell;
mod cli;
mod components;
mod csv;
mod docs;
mod evals;
mod folders;
mod jobs;
mod live;
mod manifests;
mod mcp;
mod network;
mod pipeline;
mod plans;
mod python;
mod rest;
mod resuming;
mod runs;
mod sdks;
mod search;
mod standard;
mod support;
mod workflows;
